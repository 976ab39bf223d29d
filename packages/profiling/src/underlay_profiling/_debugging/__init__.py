"""Looking inside a model or a call: each layer's time, NaNs, arguments and GPU memory."""
