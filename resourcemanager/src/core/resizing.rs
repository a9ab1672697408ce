//! Changing the size of a running container.

use spinnery_records::{ApplicationId, ContainerGrant};
use spinnery_schedulers::ResizeError;

use super::application::live;
use super::{Core, EventKind, PlacedContainer, RefusedResize, Resize, ResizeDirection};

impl Core {
    pub(super) fn request_resize(&mut self, application: ApplicationId, resize: Resize) {
        let Resize { container, version, direction, size } = resize;
        let grant =
            self.held_container(container).filter(|grant| grant.id.application() == application);
        let Some(live) = live(&mut self.applications, application) else { return };
        let outcome = match &grant {
            None => Err(ResizeError::UnknownContainer.to_string()),
            Some(grant) if grant.version != version => {
                Err("INCORRECT_CONTAINER_VERSION_ERROR".into())
            }
            Some(grant) => (self.scheduler.resize(container, size))
                .map(|()| live.resizing.insert(container, (direction, grant.resources)))
                .map_err(|error| error.to_string()),
        };
        if let Err(reason) = outcome {
            let current_version = grant.map(|grant| grant.version);
            live.dialogue.refused_resizes.push(RefusedResize { resize, reason, current_version });
        }
    }

    pub(super) fn resized(&mut self, grant: ContainerGrant) {
        self.defer_progress(grant.id.application());
        self.events.push(EventKind::ContainerResized { container: self.container_info(&grant) });
        let Some(application) = self.applications.get_mut(&grant.id.application()) else { return };
        let Some(live) = &mut application.live else { return };
        let Some((direction, earlier_size)) = live.resizing.remove(&grant.id) else { return };
        application.meter.record(self.now, grant.resources, earlier_size);
        live.dialogue.resized.push((direction, grant.id));
        // The room that a container gives up is granted anew, so its node has to know at once.
        if (self.settings.push_increases
            || !earlier_size.fits_in(&grant.resources)
            || direction == ResizeDirection::Decrease)
            && let Some(node) = self.nodes.get_mut(&grant.node)
        {
            let log_rules = application.context.log_rules.clone();
            node.outbox.next().resized.push(PlacedContainer {
                grant: self.wall_clock.outgoing(grant),
                node_web_port: node.web_port,
                log_rules,
            });
        }
    }
}
