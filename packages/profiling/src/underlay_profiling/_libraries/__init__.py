"""All that is known of torch: automatic spans, layers, NaNs and CUDA."""
