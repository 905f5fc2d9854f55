//! Job files and agent configuration.
