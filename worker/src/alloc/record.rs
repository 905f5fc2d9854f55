//! Keeps an allocation's record on disk in step with its runner.

use std::io;
use std::sync::Arc;

use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::runtime::blocking;
use crate::state::{Phase, Progress};
use crate::tree;

/// The last values that were saved. A field is `None` if what is on disk is unknown.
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
        ctx: &Arc<NodeContext>,
        assignment: &Arc<Assignment>,
        progress: &Progress,
    ) {
        let failure = self.write(ctx, assignment, progress).await.err();
        if let Some(error) = failure.as_ref().filter(|_| self.failure.is_none()) {
            tracing::error!(alloc_id = %assignment.id, %error, "cannot save an allocation; still trying");
        }
        self.failure = failure;
    }

    async fn write(
        &mut self,
        ctx: &Arc<NodeContext>,
        assignment: &Arc<Assignment>,
        progress: &Progress,
    ) -> io::Result<()> {
        if !self.assignment.as_ref().is_some_and(|saved| Arc::ptr_eq(saved, assignment)) {
            let (ctx, new) = (ctx.clone(), assignment.clone());
            self.assignment =
                Some(blocking(move || ctx.store.save_assignment(&new).map(|()| new)).await?);
        }
        if self.progress.as_ref() != Some(progress) {
            self.progress = None;
            let (ctx, id, new) = (ctx.clone(), assignment.id, progress.clone());
            let save = move || {
                // Remove the last run's directory first, or after a crash its outcome would be
                // taken for the new run's.
                for (name, _) in new.tasks.iter().filter(|(_, task)| task.phase == Phase::Starting)
                {
                    tree::remove(&ctx.store.run_dir(id, name))?;
                }
                ctx.store.save_progress(id, &new).map(|()| new)
            };
            self.progress = Some(blocking(save).await?);
        }
        Ok(())
    }
}
