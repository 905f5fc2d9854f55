//! Start-up, endpoints and HTTP.
