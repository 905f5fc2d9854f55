//! A server's metrics, in Prometheus's form.

use crate::Api;

pub struct Metrics(pub String);

impl Api {
    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        let response = self.get("/v1/metrics?format=prometheus");
        assert_eq!(response.status, 200, "{}", response.text);
        Metrics(response.text)
    }
}

impl Metrics {
    /// The first series of a name. That may be followed by `{` and its first labels.
    pub fn find(&self, series: &str) -> Option<f64> {
        let mut rests = self.0.lines().filter_map(|line| line.strip_prefix(series));
        rests.find(|rest| rest.starts_with(['{', ' ', ',', '}']))?.rsplit(' ').next()?.parse().ok()
    }

    #[track_caller]
    pub fn get(&self, series: &str) -> f64 {
        self.find(series).unwrap_or_else(|| panic!("{series} is missing from:\n{}", self.0))
    }
}
