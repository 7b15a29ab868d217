"""How fresh a served model is, and what that costs."""
