"""One module for each tool. The registry finds every module's `FORMAT`, or tuple `FORMATS`."""
