"""Where models come from: the four generated families, and folders of model files."""
