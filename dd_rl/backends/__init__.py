"""All that differs between CPU, GPU and TPU."""
