//! The commands by which administrators change queues, labels and nodes while the cluster runs.

use spinnery_records::NodeId;

use super::{AdminCommand, Core, Refusal};

impl Core {
    pub(super) fn administer(&mut self, command: AdminCommand) -> Result<(), Refusal> {
        let changes_labels = matches!(
            command,
            AdminCommand::AddLabels(_)
                | AdminCommand::RemoveLabels(_)
                | AdminCommand::LabelNodes { .. }
        );
        if changes_labels {
            self.check_store_writable()?;
        }
        match command {
            AdminCommand::RefreshQueues(plan) => self.scheduler.refresh(plan)?,
            AdminCommand::SetAdmins(admins) => self.settings.access.admins = admins,
            AdminCommand::AddLabels(labels) => self.scheduler.add_labels(&labels)?,
            AdminCommand::RemoveLabels(labels) => self.scheduler.remove_labels(&labels)?,
            AdminCommand::LabelNodes { labels, must_be_known } => {
                self.label_nodes(&labels, must_be_known)?
            }
            AdminCommand::RefreshNodes(lists, decommissioning) => {
                self.refresh_nodes(*lists, decommissioning)
            }
            AdminCommand::ForceDecommission => self.decommission_draining_nodes(),
            AdminCommand::ResizeNodes(sizes) => self.resize_nodes(sizes)?,
            AdminCommand::RefreshNodeSizes(sizes) => self.refresh_node_sizes(sizes)?,
        }
        if changes_labels {
            self.save_labels();
        }
        Ok(())
    }

    /// Labels all the nodes, or none.
    fn label_nodes(
        &mut self,
        labels: &[(NodeId, String)],
        must_be_known: bool,
    ) -> Result<(), Refusal> {
        let declared = self.scheduler.labels();
        for (node, label) in labels {
            if !label.is_empty() && !declared.iter().any(|declared| *declared.name == **label) {
                return Err(Refusal::Rejected(format!(
                    "Not all labels being replaced contained by known label collections: {label:?} \
                     is unknown. Add it with rmadmin -addToClusterNodeLabels first."
                )));
            }
            if must_be_known && !self.knows_node(node) {
                return Err(Refusal::Rejected(format!(
                    "Failed to replace labels as there are unknown nodes:[{node}]"
                )));
            }
        }
        for (node, label) in labels {
            self.scheduler.set_node_label(
                &node.host,
                (node.port != 0).then_some(node.port),
                label,
            )?;
        }
        Ok(())
    }

    fn knows_node(&self, wanted: &NodeId) -> bool {
        let before_host = NodeId { host: wanted.host.clone(), port: 0 };
        (self.nodes.after(Some(&before_host)))
            .take_while(|node| node.id.host == wanted.host)
            .any(|node| wanted.port == 0 || node.id.port == wanted.port)
    }
}
