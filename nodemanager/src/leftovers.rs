//! Removing the caches and work folders that an earlier run left, which `disks` has set aside.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::layout::{FILE_CACHE, PRIVATE, SET_ASIDE, USER_CACHE};
use crate::node::Node;
use crate::tasks::blocking;

pub async fn remove(node: &Arc<Node>) {
    for local in &node.disks.all().local {
        for folder in children(local).await {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            match name.split_once(SET_ASIDE) {
                Some((USER_CACHE, _)) => {
                    for users_folder in children(&folder).await {
                        if let Ok(owner @ Some(_)) = node.executor.owner_of(&users_folder).await {
                            node.executor.remove(owner.as_ref(), vec![users_folder]).await;
                        }
                    }
                }
                Some((FILE_CACHE | PRIVATE, _)) => {}
                _ => continue,
            }
            node.executor.remove(None, vec![folder]).await;
        }
    }
}

async fn children(folder: &Path) -> Vec<PathBuf> {
    let folder = folder.to_owned();
    blocking(move || {
        folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect()
    })
    .await
}
