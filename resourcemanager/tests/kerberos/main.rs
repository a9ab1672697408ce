//! A ResourceManager under a real KDC. Java's clients meet it in `compat-tests`.
//!
//! The Kerberos library finds its realm through the environment, which a process has only once. So
//! this program has one test, which sets that before it starts any thread.

mod cluster;
mod jobs;
mod ports;
mod tokens;

use cluster::Realm;
use compat_tests::kdc::Kdc;

#[test]
#[allow(unsafe_code)]
fn kerberos() {
    let kdc = Kdc::start().unwrap();
    for (name, value) in kdc.environment() {
        // SAFETY: this is the program's only test, and it has started no thread yet.
        unsafe { std::env::set_var(name, value) };
    }
    let mut realm = Realm::new(kdc);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        ports::a_start_without_an_identity_says_how_to_mend_it(&realm).await;
        ports::each_port_wants_a_ticket_and_privacy_and_audits_refusals(&realm).await;
        ports::principals_are_mapped_to_users_and_proxy_users_are_checked(&realm).await;
        ports::only_a_nodemanager_on_its_own_host_registers(&realm).await;
        ports::a_refreshed_policy_shuts_out_open_connections(&realm).await;
        ports::a_block_by_group_holds_while_the_directory_is_down(&realm).await;
        ports::a_claimed_name_changes_nothing_over_rest(&realm).await;
        tokens::a_token_logs_in_as_its_owner_and_manages_no_tokens(&realm).await;
        tokens::tokens_outlast_a_restart_but_not_a_restore(&realm).await;
        tokens::a_token_expires(&realm).await;
        tokens::an_am_keeps_the_key_of_its_clients_tokens_across_a_restart(&realm).await;
        jobs::a_bad_token_fails_its_application(&realm).await;
        jobs::a_token_is_renewed_across_a_restart_and_cancelled_after_its_last_job(&realm).await;
        jobs::an_am_is_launched_with_privacy_and_a_certificate_of_the_stored_authority(&realm)
            .await;
        ports::it_starts_and_serves_while_the_kdc_is_down(&mut realm).await;
    });
}
