//! Tests that each error in a scenario is reported with its file, line and cause.

use spinnery_simulator::Policy;

use super::*;

#[track_caller]
fn assert_rejected(text: &str, start: &str) {
    let error =
        Scenario::parse("s.toml", text, Overrides::default()).err().expect(text).to_string();
    assert!(error.starts_with(start), "{text}\n{error}");
}

#[test]
fn mistakes_in_a_job() {
    for (line, error) in [
        ("memory_mb = 1", "s.toml:4: memory_mb: is not a key of a job; did you mean memory-mb?"),
        ("memory = 1", "s.toml:4: memory: is not a key of a job; did you mean memory-mb?"),
        ("policy = 'drf'", "s.toml:4: policy: is not a key of a job; move it above"),
        ("tasks = -1", "s.toml:4: tasks: -1 is not valid; write a whole number from 0 to"),
        ("vcores = 1.5", "s.toml:4: vcores: 1.5 is not valid; write a whole number"),
        ("memory-mb = '2g'", "s.toml:4: memory-mb: the text \"2g\" is not valid"),
        ("submit-s = nan", "s.toml:4: submit-s: nan is not valid; write a number from 0 to"),
        ("submit-s = 1e30", "s.toml:4: submit-s: 1e30 is not valid"),
        ("queue = 'a..b'", "s.toml:4: queue: \"a..b\" has an empty part"),
        ("queue = 'root'", "s.toml:4: queue: "),
        ("every-s = 60", "s.toml:4: every-s: needs repeat"),
        ("master = 1", "s.toml:4: master: 1 is not valid; write true or false"),
        ("tasks = 200_000_000", "s.toml:2: there are more than 100000000 tasks"),
        ("repeat = 400\nevery-s = 86400", "s.toml:2: the job is submitted more than 366 days"),
        ("user = alice", "s.toml:4: this is not valid TOML: "),
        ("duration-s = 2", "s.toml:4: this is not valid TOML: duplicate key"),
        ("use = 0.5", "s.toml:4: use: 0.5 is not valid; write a table such as { vcores"),
        ("use = 'idle'", "s.toml:4: use: \"idle\" is not a name in [uses]"),
        ("use = []", "s.toml:4: use: is empty"),
        ("use = { cpu = 1 }", "s.toml:4: cpu: is not a key of use; it has step-s, clock, vcores"),
        ("use = { step = 1 }", "s.toml:4: step: is not a key of use; did you mean step-s?"),
        ("use = { vcores = 30 }", "s.toml:4: vcores: 30 is not valid; write a fraction of the"),
        ("use.step-s = 9\nuse.memory = [1,\nnan]", "s.toml:6: memory: nan is not valid"),
        ("use = { vcores = [] }", "s.toml:4: vcores: is empty"),
        ("use = { vcores = [0, 1] }", "s.toml:4: vcores: needs step-s beside it"),
        ("use = { step-s = 0 }", "s.toml:4: step-s: 0 is not valid; write a number from 1 to"),
        ("use = { clock = 'wall' }", "s.toml:4: clock: the text \"wall\" is not valid"),
        ("use = { memory = { from = 0.2 } }", "s.toml:4: to: is missing"),
        ("[[jobs]]", "s.toml:4: duration-s: is missing"),
        ("[[jobs]]\nduration-s = []", "s.toml:5: duration-s: is empty"),
        ("[[jobs]]\nduration-s = [1,\n-2]", "s.toml:6: duration-s: -2 is not valid"),
    ] {
        assert_rejected(&format!("{FOUR_SLOTS}[[jobs]]\nduration-s = 1\n{line}"), error);
    }
}

#[test]
fn mistakes_at_the_top() {
    for (line, error) in [
        ("policy = 'lottery'", "s.toml:1: policy: \"lottery\" is not a policy; write drf,"),
        ("policy = { name = 'qknober', knob = 2 }", "s.toml:1: knob: \"2\" is not valid"),
        ("policy = { name = 'qknober', nob = 1 }", "s.toml:1: nob: is not a parameter of qknober"),
        ("policy = { name = 'drf', knob = 1 }", "s.toml:1: knob: is not a parameter of drf"),
        (
            "policy = 'flex max-loss=0 min-gain=0'",
            "s.toml:1: policy: min-gain: cannot be set beside",
        ),
        ("policy = 'configured'", "s.toml:1: policy: configured needs a directory"),
        ("policy = []", "s.toml:1: policy: is empty"),
        ("config = '/no/such/directory'", "s.toml:1: config: /no/such/directory cannot be read"),
        ("config = '.'\nqueues = []", "s.toml:1: config: cannot be set beside queues"),
        (
            "queues = [{ path = 'a' },\n{ path = 'root.a' }]",
            "s.toml:2: path: \"root.a\" is declared twice",
        ),
        ("queues = [{ path = 'a', weight = -1 }]", "s.toml:1: weight: -1 is not valid"),
        (
            "queues = [{ path = 'a', tier = 'low' }]",
            "s.toml:1: tier: the text \"low\" is not valid",
        ),
        ("uses = { idle = 0.1 }", "s.toml:1: idle: 0.1 is not valid; write a table"),
        ("settings = ['a']", "s.toml:1: settings: a list is not valid; write a table"),
        ("queues = [{ path = 'b' }]", "s.toml:4: queue: there is no queue root.a"),
        ("queues = [{ path = 'a.b' }]", "s.toml:4: queue: root.a is a parent queue"),
        ("workload = { format = 'csv', file = 'x' }", "s.toml:1: format: \"csv\" is unknown"),
        ("workload = { format = 'sls', file = '/no/x' }", "s.toml:1: file: /no/x cannot be read"),
    ] {
        assert_rejected(
            &format!("{line}\n{FOUR_SLOTS}[[jobs]]\nqueue = 'a'\nduration-s = 1"),
            error,
        );
    }
    assert_rejected("", "s.toml: has no nodes");
    assert_rejected(FOUR_SLOTS, "s.toml: has no jobs");
    assert_rejected(
        "nodes = [{ count = 100_001, vcores = 1, memory-mb = 1 }]",
        "s.toml:1: count: ",
    );
    assert_rejected(&format!("jobs = {}", "[".repeat(100_000)), "s.toml:1: this is not valid TOML");
}

#[test]
fn mistakes_in_settings() {
    let key = "spinnery.nodemanager.reclaim";
    for (line, error) in [
        (
            format!("'{key}.enabeld' = true"),
            format!("enabeld: is not a known key; did you mean {key}.enabled?"),
        ),
        (
            format!("'{key}.enabled' = 'yes'"),
            "enabled: \"yes\" is not valid; write true or false".into(),
        ),
        (format!("{key}.admit = 90"), "admit: 90 is out of range".into()),
        (format!("{key}.margin = [1]"), "margin: a list is not valid".into()),
        (format!("{key}.window = '1 h'"), "window: \"1 h\" is not valid".into()),
        (
            format!("{key} = {{ margin = '{}' }}", "1".repeat(5000)),
            "margin: its value is over".into(),
        ),
        (
            "spinnery = { 'nodemanager.reclaim.margin' = 1, nodemanager.reclaim.margin = 2 }"
                .into(),
            "margin: is set twice".into(),
        ),
    ] {
        let text = format!("{FOUR_SLOTS}jobs = [{{ duration-s = 1 }}]\n[settings]\n{line}");
        assert_rejected(&text, &format!("s.toml:4: {key}.{error}"));
    }
    assert_rejected(
        "settings = { colour = 'red' }",
        "s.toml:1: colour: is not a key that Spinnery",
    );
}

#[test]
fn policies_parse_the_same_from_tables_and_from_text() {
    let names = |policies: &[Policy]| policies.iter().map(Policy::to_string).collect::<Vec<_>>();
    let scenario = parse(&format!(
        "\u{feff}policy = [{{ name = 'QKnober', knob = [0, 0.5] }}, {{ name = 'mryarn', half-life = -1 }},\r
                   {{ name = 'flex', candidates = ['drf', 'qknober:0.5'], epoch = '1m' }}]\r
         {FOUR_SLOTS} jobs = [{{ duration-s = 1 }}]"
    ));
    let expected = [
        "qknober knob=0",
        "qknober knob=0.5",
        "mryarn half-life=-1",
        "flex candidates=drf,qknober:0.5 epoch=1m",
    ];
    assert_eq!(names(&scenario.policies), expected);
    assert_eq!(expected.map(|name| Policy::parse(name).unwrap()).concat(), scenario.policies);
    assert_eq!(Policy::parse("qknober:0,0.5").unwrap(), scenario.policies[..2]);
    let many = "mryarn floor=0,0.1,0.2,0.3,0.4,0.5 quantum=1,2,3,4,5,6";
    assert!(Policy::parse(many).unwrap_err().contains("more than 32 policies"));
}

#[test]
fn no_damage_to_a_scenario_causes_a_panic() {
    let valid = "policy = { name = 'flex', max-loss = 0.1 }\nnodes = [{ count = 2, vcores = 4, \
                 memory-mb = 4096 }]\nqueues = [{ path = 'root.é', weight = 2, tier = 'overflow' }]\n[[jobs]]\n\
                 queue = 'é'\ntasks = 3\nmaster = true\nduration-s = [1, 2.5]\nrepeat = 2\n\
                 use = { step-s = 1, vcores = [0.5, 1] }\n[settings]\n\
                 spinnery.nodemanager.reclaim = { enabled = true, warm-up = 1, window = 10 }\n";
    let mut random = fastrand::Rng::with_seed(1);
    let mut runs = 0;
    for _ in 0..300 {
        let mut letters: Vec<char> = valid.chars().collect();
        let position = random.usize(..letters.len());
        letters[position] = random.choice("0 9.-'[]{},=\né#".chars().collect::<Vec<_>>()).unwrap();
        match Scenario::parse("s.toml", &String::from_iter(letters), Overrides::default()) {
            Ok(scenario) => runs += run_all(&scenario).len(),
            Err(error) => assert!(error.to_string().starts_with("s.toml"), "{error}"),
        }
    }
    assert!(runs > 0);
}
