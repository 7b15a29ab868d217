"""From files to rows: parsing, joins, labels, history, encoding and scoring."""
