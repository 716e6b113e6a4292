"""One module for each model API. Each serves both the scripted model and the relay."""
