"""What the SavedModel computes, and how it is written."""
