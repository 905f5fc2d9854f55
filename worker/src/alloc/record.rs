//! Keeps an allocation's record on disk in step with its runner.

use std::io;
use std::sync::Arc;

use crate::assignment::Assignment;
use crate::context::Site;
use crate::state::{Phase, Progress};
use crate::{blocking, tree};

/// What is on disk. A part is `None` if that is not known.
pub struct Record {
    assignment: Option<Arc<Assignment>>,
    progress: Option<Progress>,
    failure: Option<io::Error>,
}

impl Record {
    pub fn new(saved: Option<(Arc<Assignment>, Progress)>) -> Self {
        let (assignment, progress) = saved.unzip();
        Self { assignment, progress, failure: None }
    }

    pub fn exists(&self) -> bool {
        self.progress.is_some()
    }

    /// Why the record is behind, if it is.
    pub fn failure(&self) -> Option<io::Error> {
        let error = self.failure.as_ref()?;
        Some(io::Error::new(error.kind(), format!("cannot save the allocation: {error}")))
    }

    /// Writes what has changed, and what earlier calls failed to write.
    pub async fn save(
        &mut self,
        site: &Arc<Site>,
        assignment: &Arc<Assignment>,
        progress: &Progress,
    ) {
        let failure = self.write(site, assignment, progress).await.err();
        if let Some(error) = failure.as_ref().filter(|_| self.failure.is_none()) {
            tracing::error!(alloc_id = %assignment.id, %error, "cannot save an allocation; still trying");
        }
        self.failure = failure;
    }

    async fn write(
        &mut self,
        site: &Arc<Site>,
        assignment: &Arc<Assignment>,
        progress: &Progress,
    ) -> io::Result<()> {
        if !self.assignment.as_ref().is_some_and(|saved| Arc::ptr_eq(saved, assignment)) {
            let (site, new) = (site.clone(), assignment.clone());
            self.assignment =
                Some(blocking(move || site.store.save_assignment(&new).map(|()| new)).await?);
        }
        if self.progress.as_ref() != Some(progress) {
            self.progress = None;
            let (site, id, new) = (site.clone(), assignment.id, progress.clone());
            let save = move || {
                // After a crash, the last run's outcome must not pass for that of the one to come.
                for (name, _) in new.tasks.iter().filter(|(_, task)| task.phase == Phase::Starting)
                {
                    tree::remove(&site.store.run_dir(id, name))?;
                }
                site.store.save_progress(id, &new).map(|()| new)
            };
            self.progress = Some(blocking(save).await?);
        }
        Ok(())
    }
}
