//! The really installed setuid binary, run by real unprivileged accounts.
//!
//! These are the rules of the threat model, each with its test.
//!
//! # Installation
//!
//! - Only the group can run it: `setup::only_the_group_can_run_it`
//! - A binary that others can run or change does nothing:
//!   `setup::a_binary_that_others_can_run_or_change_does_nothing`
//! - The cfg counts only if root alone could have changed it:
//!   `setup::a_cfg_that_the_caller_could_have_changed_is_not_obeyed`
//! - A link to the binary does not bring the caller's own cfg:
//!   `setup::a_link_to_the_binary_does_not_choose_the_cfg`
//! - Error messages cannot show a file that the caller may not read:
//!   `setup::a_file_that_the_caller_chose_is_not_read_as_root`
//! - It has no RUNPATH: `binary::it_names_no_library_directory`
//! - Names, ids, paths and mount options are parsed before use:
//!   `binary::malformed_arguments_are_refused`
//!
//! # Users
//!
//! - Never root, whatever the cfg says: `users::root_is_refused_whatever_the_cfg_says`
//! - Never a banned user: `users::a_ban_wins_over_an_allowance`
//! - Neither of them under another name: `users::accounts_are_judged_by_id_whatever_their_name`
//! - No system user unless allowed: `users::a_system_user_must_be_allowed_by_name`
//! - No unknown user, and no bare uid: `users::an_unknown_name_or_a_number_is_no_user`
//!
//! # Running
//!
//! - The program keeps no id, group or capability of the executor's:
//!   `run::the_program_has_the_users_rights_and_no_others`
//! - It gets no variable, working directory or extra descriptor of the caller's:
//!   `run::the_program_inherits_only_the_standard_streams`
//! - Its exit code cannot pass for the executor's failure:
//!   `run::a_jobs_exit_code_comes_without_a_message`
//!
//! # Directories
//!
//! - A disk is the caller's: `run::a_disk_must_be_the_callers`
//! - A disk is one that the cfg names, reached through root's links alone:
//!   `run::a_disk_must_be_one_that_the_cfg_names`
//! - No link below a disk is followed: `run::no_link_below_a_disk_is_followed`,
//!   `delete::no_link_is_followed`
//! - Nothing that exists changes its owner: `run::nothing_that_exists_changes_its_owner`,
//!   `run::a_rename_during_the_call_gains_nothing`
//! - Deleting stays inside a job's directories:
//!   `delete::nothing_outside_a_jobs_directories_is_deleted`
//! - Deleting has the user's rights alone: `delete::only_what_the_user_could_delete_is_deleted`
//! - A job cannot keep its files by modes or depth: `delete::whatever_a_job_left_is_removed`
//!
//! # Signals
//!
//! - A target descends from a process of the caller's, or is in one of YARN's cgroups:
//!   `signal::the_users_other_processes_are_out_of_reach`
//! - Signalling has the user's rights alone: `signal::other_users_processes_are_out_of_reach`
//! - No id means "every process": `signal::ids_that_mean_many_processes_are_refused`
//! - A job cannot stop or kill the process that signals it, whose real uid is the unused 65535:
//!   `signal::a_job_cannot_stop_the_process_that_signals_it`
//!
//! # Cgroups
//!
//! - Nothing is written outside a cgroup file system:
//!   `cgroups::a_directory_that_only_looks_like_a_group_is_not_written_in`
//! - Another's group is neither handed over nor joined:
//!   `cgroups::a_group_that_exists_is_neither_handed_over_nor_joined`
//! - Groups stay inside what the cfg names: `cgroups::groups_stay_inside_what_the_cfg_names`,
//!   `cgroups::only_roots_links_lead_to_a_group`
//! - No group is created under a name that systemd would later put a service in:
//!   `cgroups::a_name_that_systemd_may_use_is_not_taken`
//! - Another service's controllers are left as they are:
//!   `mounts::guest_v2_controllers_are_passed_down_only_from_groups_open_to_yarn`
//! - Only the user's processes below one of the caller's are moved, and only into YARN's groups:
//!   `cgroups::only_a_jobs_processes_are_moved_and_only_into_yarns_groups`
//! - An OOM score is the highest or the caller's own: `binary::malformed_arguments_are_refused`,
//!   `cgroups::a_job_is_moved_with_all_its_processes_and_its_oom_score`
//! - A job cannot leave its group, or undo its OOM score: `cgroups::a_job_stays_where_it_is_placed`
//! - Mounting needs the cfg's consent: `mounts::mounting_needs_the_feature_flag`
//! - A mount covers only an empty directory named after its controllers:
//!   `mounts::only_an_empty_directory_meant_for_it_is_mounted_on`

/// A node for one test, or a return from it if this is not root.
macro_rules! node {
    () => {
        match crate::node::Node::new() {
            Some(node) => node,
            None => return,
        }
    };
}

mod binary;
mod cgroups;
mod delete;
mod mounts;
mod node;
mod run;
mod setup;
mod signal;
mod users;
mod waiting;
