"""Words and sentences in English and Spanish, and the word lists of each language."""
