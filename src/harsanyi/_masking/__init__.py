"""How a mask becomes model inputs: tables, arrays, images, texts and the sources of answers."""
