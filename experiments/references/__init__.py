"""Records the outputs of other libraries, which the tests compare with ours."""
