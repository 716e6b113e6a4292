"""The parser and the instrument for JavaScript and TypeScript. runtime/ has the code that runs inside the hook."""
