"""How a mask becomes a model input, and a model output becomes one number."""
