//! How servers find each other.
