//! Commands against a state, with no log or disk.
