"""Games over the segments of an array. Images build on its masker and its segments."""
