//! Chooses the credentials with which a resource is fetched.

use spinnery_conf::file_systems::{FileSystemSettings, FileUrl, Location};

use crate::login::HelperLogin;

/// The login for a fetch, and the one for a second try if the first is refused.
pub(super) struct Logins {
    pub first: HelperLogin,
    pub fallback: Option<HelperLogin>,
}

impl Logins {
    /// For a public resource. The job's token is preferred, since it works without the KDC. Other
    /// jobs may wait for the same copy, and must not fail with this one's token, so the node's own
    /// login is the fallback.
    pub fn for_public(
        job: HelperLogin,
        node: HelperLogin,
        url: &FileUrl,
        file_systems: &FileSystemSettings,
    ) -> Self {
        let HelperLogin::Tokens(tokens) = job else { return Logins { first: job, fallback: None } };
        // Every job can read the public cache, so one user's right to a key must not fill it.
        let tokens = tokens.without_kms_tokens();
        // A server that the job chooses could relay the node's login to the ResourceManager.
        let node = is_on_the_sites_file_system(url, file_systems).then_some(node);
        match node {
            Some(node) if tokens.is_empty() => Logins { first: node, fallback: None },
            fallback => Logins { first: HelperLogin::Tokens(tokens), fallback },
        }
    }
}

/// Whether the site's configuration, and not only the URL, says where the file's NameNode is.
fn is_on_the_sites_file_system(url: &FileUrl, file_systems: &FileSystemSettings) -> bool {
    match file_systems.locate(url) {
        Ok(Location::Hdfs(name_nodes, _)) => file_systems.trusted.lists_name_nodes(&name_nodes),
        Ok(Location::Local(_)) => true,
        Err(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use spinnery_conf::Site;
    use spinnery_protocol::security::Credentials;
    use spinnery_protocol::wire;

    use super::*;
    use crate::login::JobTokens;

    /// `HelperLogin::Simple` stands for the node's own login.
    fn logins(url: &str, kinds: &[&str]) -> Logins {
        let site = Site::from_pairs([
            ("hadoop.security.authentication", "kerberos"),
            ("fs.defaultFS", "hdfs://namenode:8020"),
            ("spinnery.security.trusted-services", "abroad:8020"),
        ]);
        let token = |kind: &str| wire::Token { kind: Some(kind.into()), ..Default::default() };
        let tokens = kinds.iter().map(|&kind| (kind.to_owned(), token(kind))).collect();
        let job = HelperLogin::Tokens(JobTokens::of(&Credentials { tokens, ..Default::default() }));
        let file_systems = site.read(FileSystemSettings::read).settings;
        Logins::for_public(job, HelperLogin::Simple, &FileUrl::parse(url), &file_systems)
    }

    #[test]
    fn the_node_logs_in_only_at_the_sites_name_nodes() {
        let token = ["HDFS_DELEGATION_TOKEN"];
        assert!(matches!(logins("hdfs://namenode:8020/a", &[]).first, HelperLogin::Simple));
        assert!(logins("hdfs://namenode:8020/a", &token).fallback.is_some());
        assert!(logins("hdfs://abroad/a", &token).fallback.is_some());
        assert!(logins("hdfs://namenode:8020@other/a", &token).fallback.is_none());
        assert!(matches!(logins("hdfs://other:8020/a", &[]).first, HelperLogin::Tokens(_)));
        assert!(logins("hdfs://other:8020/a", &token).fallback.is_none());
    }

    #[test]
    fn a_jobs_kms_token_is_not_used_for_the_public_cache() {
        let first = logins("/a", &["HDFS_DELEGATION_TOKEN", "kms-dt"]).first;
        let HelperLogin::Tokens(tokens) = first else { panic!("the job's token is not preferred") };
        assert_eq!(
            Vec::from_iter(tokens.to_credentials().tokens.keys()),
            ["HDFS_DELEGATION_TOKEN"]
        );
    }
}
