//! Changing the size of a running container.

use spinnery_records::{ApplicationId, ContainerGrant, Resources};
use spinnery_schedulers::ResizeError;

use super::{Core, EventKind, PlacedContainer, RefusedResize, Resize, ResizeDirection};

/// A change of size that the scheduler has accepted, and has not announced yet.
pub struct PendingResize {
    direction: ResizeDirection,
    earlier_size: Resources,
    /// Whether the application is charged for the new size already.
    is_charged: bool,
}

impl Core {
    pub(super) fn request_resize(&mut self, application: ApplicationId, resize: Resize) {
        let Resize { container, version, direction, size } = resize;
        let grant =
            self.held_container(container).filter(|grant| grant.id.application() == application);
        let Some(record) = self.applications.get_mut(&application) else { return };
        let Some(live) = &mut record.live else { return };
        // Another resize is refused until the pending decrease has been announced to the AM.
        let is_outstanding = live.resizing.get(&container).is_some_and(|resize| resize.is_charged);
        let outcome = match &grant {
            None => Err(ResizeError::UnknownContainer.to_string()),
            Some(grant) if grant.version != version => {
                Err("INCORRECT_CONTAINER_VERSION_ERROR".into())
            }
            Some(_) if is_outstanding => Err(ResizeError::Outstanding.to_string()),
            Some(_) => self.scheduler.resize(container, size).map_err(|error| error.to_string()),
        };
        if let (Ok(()), Some(before)) = (&outcome, &grant) {
            // The scheduler applies a decrease at once, and the container may end before the
            // decision that announces it. So the charge changes at once too.
            let applied =
                self.scheduler.container(container).filter(|after| after.version != version);
            if let Some(after) = &applied {
                record.meter.record(self.now, after.resources, before.resources);
            }
            let earlier_size = before.resources;
            let pending = PendingResize { direction, earlier_size, is_charged: applied.is_some() };
            live.resizing.insert(container, pending);
        }
        if let Err(reason) = outcome {
            let current_version = grant.map(|grant| grant.version);
            live.am_session.refused_resizes.push(RefusedResize { resize, reason, current_version });
        }
    }

    /// Announces a new size to the ApplicationMaster, and if need be to the node.
    pub(super) fn resized(&mut self, grant: ContainerGrant) {
        self.defer_progress(grant.id.application());
        self.events.push(EventKind::ContainerResized { container: self.container_info(&grant) });
        let Some(application) = self.applications.get_mut(&grant.id.application()) else { return };
        let Some(live) = &mut application.live else { return };
        let Some(pending) = live.resizing.remove(&grant.id) else { return };
        let PendingResize { direction, earlier_size, is_charged } = pending;
        if !is_charged {
            application.meter.record(self.now, grant.resources, earlier_size);
        }
        live.am_session.resized.push((direction, grant.id));
        // The room that a container gives up is granted anew, so its node has to know at once.
        if (self.settings.push_increases
            || !earlier_size.fits_in(&grant.resources)
            || direction == ResizeDirection::Decrease)
            && let Some(node) = self.nodes.get_mut(&grant.node)
        {
            let log_aggregation_context = application.context.log_aggregation_context.clone();
            node.outbox.next().resized.push(PlacedContainer {
                grant: self.wall_clock.outgoing(grant),
                node_web_port: node.web_port,
                log_aggregation_context,
            });
        }
    }
}
