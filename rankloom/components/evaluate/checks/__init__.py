"""The gate's checks of a trained model, one to a file.

Each has a function `check(evidence)` that yields its findings as `Check`s, and is named in
`config.release.MODEL_CHECKS`. A failed one holds the model back. docs/extending.md has an example.
"""
