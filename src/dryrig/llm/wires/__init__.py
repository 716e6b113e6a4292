"""One module for each model API. Each holds a `Wire` that serves both the scripted model and the relay."""
