"""Games on the rows of a table, and the prepared table that reviews and scorecards build on."""
