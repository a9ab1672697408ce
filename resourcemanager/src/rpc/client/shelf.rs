//! Ended applications that only the store still knows.

use spinnery_records::ApplicationId;

use crate::Cluster;
use crate::core::{Core, Input, Refusal};

impl Cluster {
    /// Has the core know of the application again, if the store does.
    pub async fn recall(&self, id: ApplicationId) -> Result<(), Refusal> {
        let Some(store) = &self.store else { return Ok(()) };
        if self.core.read(move |core| Ok(core.may_be_in_store(id))).await? {
            let unreadable = |cause| {
                Refusal::Rejected(format!("{id} cannot be looked up in the store: {cause}"))
            };
            if let Some(saved) = store.ended(id).await.map_err(unreadable)? {
                self.core.tell(Input::ApplicationLoaded(Box::new(saved)));
            }
        }
        Ok(())
    }

    /// Reads about one application, whether it is in memory or on the shelf.
    pub async fn read_about<T: Send + 'static>(
        &self,
        id: ApplicationId,
        read: impl FnOnce(&Core) -> Result<T, Refusal> + Clone + Send + 'static,
    ) -> Result<T, Refusal> {
        match self.core.read(read.clone()).await {
            Err(Refusal::UnknownApplication(_)) => {
                self.recall(id).await?;
                self.core.read(read).await
            }
            answer => answer,
        }
    }
}
