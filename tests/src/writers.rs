//! Callers that keep writing while servers come and go.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crate::{Api, Job, assert_contains, until};

const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Writers {
    acknowledged: Mutex<Vec<String>>,
    done: AtomicBool,
}

impl Writers {
    /// Registers one job after another through each of `apis`, for as long as `work` takes. Gives
    /// the IDs of those that were acknowledged.
    pub fn during(apis: impl IntoIterator<Item = Api>, work: impl FnOnce(&Self)) -> Vec<String> {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }

        let writers = Self::default();
        thread::scope(|scope| {
            for (number, api) in apis.into_iter().enumerate() {
                let writers = &writers;
                scope.spawn(move || writers.write(number, api));
            }
            let _stop = Stop(&writers.done);
            work(&writers);
        });
        writers.acknowledged()
    }

    fn write(&self, writer: usize, api: Api) {
        for id in (0..).map(|n| format!("w{writer}-{n}")).take_while(|_| !self.done.load(Relaxed)) {
            match api.request("PUT", "/v1/jobs", &Job::idle(&id).request().to_string()) {
                Ok(response) if response.status == 200 => self.list().push(id),
                Ok(response) if response.text.contains("may or may not stand") => {}
                Ok(response) => assert_contains!(response.text, "No cluster leader"),
                Err(_) => thread::sleep(RECONNECT_PAUSE),
            }
        }
    }

    fn list(&self) -> std::sync::MutexGuard<'_, Vec<String>> {
        self.acknowledged.lock().expect("no writer has panicked")
    }

    pub fn acknowledged(&self) -> Vec<String> {
        self.list().clone()
    }

    #[track_caller]
    pub fn await_more(&self, writes: usize) {
        let wanted = self.list().len() + writes;
        until("writes to be acknowledged", || self.list().len() >= wanted);
    }
}
