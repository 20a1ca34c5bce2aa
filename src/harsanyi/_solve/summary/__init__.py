"""The steps of `summarize`.

A `Target` stands for the result: a table of all masks, or a sample of masks where it is wide.
`search` chooses concepts among `Candidates`, and `faithfulness` says how well they do.
"""
