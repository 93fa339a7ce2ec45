"""One run: collect, learn, intervene and measure."""
