"""Words, sentences, names, and the encoders that give words their vectors.

New code cuts sentences with `sentences.sentence_spans` and finds names with `names`. Three ways of
cutting text are frozen by what users have stored, and this is the list of them:

- `tokens.tokenize`: a store holds positions among its words, and a run may hold a vocabulary of
  them. A change needs a new format of both.
- `tokens.sentence_numbers`: entity graphs and NOIC were trained on its sentences. It ends one at
  every full stop, because WikiHop and NarrativeQA come in lower case or already cut into words.
- `corpus.terms`, with the compiled name finder in `corpus.mentions`: a corpus holds their hashes,
  and a search cannot wait for spaCy to load. After a change raise `TOKENIZER_VERSION`, and a corpus
  derives them again. The hashes of ordinary stems must stay, for the table of near-synonyms.
"""
