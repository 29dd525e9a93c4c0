//! Files as people save them.

use std::io::Write;

use serde_json::{Value, json};

use crate::{NODES, ask, furnished_world, local::Local, outcome, rollcall, without_age};

const STORY: &str = include_str!("../../../../events/stories/1-spot-interruption.jsonl");

fn encodings(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        text.into(),
        format!("\n\n{text}\n\n").into(),
        windows.clone().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ]
}

#[tokio::test]
async fn ghosts_reads_every_form_as_it_reads_the_clean_one() {
    let world = furnished_world().await;
    let report = async |input: &[u8]| without_age(&world, &outcome(&mut ask(&world, "ghosts"), input).await);
    let expected = report(NODES.as_bytes()).await;
    assert!(expected.contains("6 checked: 2 gone, 3 unknown"), "{expected}");

    let items = serde_json::from_str::<Value>(NODES).unwrap()["items"].take();
    let objects: Vec<String> = items.as_array().unwrap().iter().map(Value::to_string).collect();
    let documents = format!("---\n{}\n---\n", objects.join("\n---\n"));
    let forms = [items.to_string(), objects.join("\n"), documents].map(String::into_bytes);
    for input in encodings(NODES).into_iter().chain(encodings(include_str!("fixtures/nodes.yaml"))).chain(forms) {
        assert_eq!(report(&input).await, expected, "{}", String::from_utf8_lossy(&input));
    }
    assert!(report(objects[1].as_bytes()).await.ends_with("1 checked: 1 gone, 0 unknown\n[exit 1]\n"));
    assert!(report(format!(r#"{} {{"kind": "Noed"}}"#, objects[1]).as_bytes()).await.contains("such as a Noed"));
    for kind in [r#""node""#, r#""Node ""#] {
        assert_eq!(report(NODES.replacen(r#""Node""#, kind, 1).as_bytes()).await, expected);
    }
}

#[tokio::test]
async fn ghosts_refuses_what_is_not_kubectls_output_instead_of_finding_none() {
    let world = furnished_world().await;
    for (input, cause) in [
        (&b""[..], "it is empty"),
        (br#"{"apiVersion": "v1", "items": [], "kind": "List"}"#, "it is empty"),
        (b"NAME STATUS\nip-10-0-0-1 Ready\n", "-o json"),
        (&NODES.as_bytes()[..500], "EOF while parsing"),
        (br#"{"kind": "Pod"}"#, "holds a Pod"),
        (b"{\n\"kind\": \"\xff\"}", "line 2 is not valid UTF-8"),
        (&NODES.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), "UTF-16 with no byte-order mark"),
    ] {
        let outcome = outcome(&mut ask(&world, "ghosts"), input).await;
        assert!(outcome.contains(cause) && outcome.ends_with("[exit 2]\n"), "{outcome}");
    }
}

#[tokio::test]
async fn replay_reads_every_form_as_it_reads_the_clean_one() {
    let events: Vec<Value> = STORY.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let pretty: Vec<String> = events.iter().map(|event| format!("{event:#}")).collect();
    let forms =
        [format!("{:#}", Value::from(events)), pretty.join("\n"), STORY.replace('\n', "\n\n")].map(String::into_bytes);
    let file = tempfile::NamedTempFile::new().unwrap();
    for input in encodings(STORY).into_iter().chain(forms) {
        std::fs::write(&file, &input).unwrap();
        let local = Local::start(rollcall("local --listen 127.0.0.1:0 --replay").arg(file.path())).await;
        let reasons: Vec<&str> =
            local.printed.lines().skip(2).filter_map(|row| row.split_whitespace().last()).collect();
        assert_eq!(reasons, ["present", "present", "present", "shutting_down", "terminated"]);
        assert_eq!(local.stop().await, "");
    }
}

#[tokio::test]
async fn replay_names_the_file_and_line_of_a_bad_event_and_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let lines: Vec<&str> = STORY.lines().collect();
    let damaged = [lines[0], &lines[1][..60], "", &lines[3].replace("i-0aaa", "x-"), lines[4]];
    std::fs::write(folder.path().join("saved.jsonl"), damaged.join("\r\n")).unwrap();
    std::fs::write(folder.path().join("unsaved.json"), "").unwrap();

    let local = Local::start(rollcall("local --listen 127.0.0.1:0 --replay").arg(folder.path())).await;
    assert!(local.ask("has i-0aaaaaaaaaaaaaaa1").await.contains("terminated"));
    let warnings = local.stop().await;
    assert!(warnings.contains("unsaved.json holds no events"), "{warnings}");
    assert!(warnings.contains("saved.jsonl:2: skipped: not JSON"), "{warnings}");
    assert!(
        warnings
            .contains("saved.jsonl:4: skipped: malformed EC2 Instance State-change Notification: detail.instance-id"),
        "{warnings}"
    );
}

#[tokio::test]
async fn replay_reads_cloud_trails_own_files() {
    let sample = include_str!("../../../../events/samples/cloudtrail-terminate-instances.json");
    let call = serde_json::from_str::<Value>(sample).unwrap()["detail"].take();
    let other = json!({"eventVersion": "1.10", "eventSource": "s3.amazonaws.com", "eventName": "GetObject"});
    let log = json!({"Records": [other, call]}).to_string();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(log.as_bytes()).unwrap();
    let looked_up = json!({"Events": [{"EventId": "1", "CloudTrailEvent": call.to_string()}]});
    for (name, bytes) in [
        ("log.json", log.into_bytes()),
        ("log.json.gz", packed.finish().unwrap()),
        ("lookup.json", format!("{looked_up:#}").into_bytes()),
        ("record.json", call.to_string().into_bytes()),
    ] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), bytes).unwrap();
        let local = Local::start(rollcall("local --listen 127.0.0.1:0 --replay").arg(folder.path())).await;
        let why = local.ask("why i-0e000000000000011").await;
        assert!(why.contains("is shutting down") && why.contains("assumed-role/cluster-autoscaler"), "{name}: {why}");
        assert_eq!(local.stop().await, "", "{name}");
    }
}

#[tokio::test]
async fn replay_refuses_a_file_of_too_many_events() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}\n".repeat(200_001)).unwrap();
    let outcome = outcome(rollcall("local --listen 127.0.0.1:0 --replay").arg(file.path()), b"").await;
    assert!(outcome.ends_with("has over 200000 events; split it\n[exit 2]\n"), "{outcome:.500}");
}

#[tokio::test]
async fn a_file_over_the_limit_is_refused() {
    let world = furnished_world().await;
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(1 << 40).unwrap();
    for (arguments, limit) in [("ghosts", "256 MiB"), ("local --listen 127.0.0.1:0 --replay", "64 MiB")] {
        let outcome = outcome(ask(&world, arguments).arg(huge.path()), b"").await;
        assert!(outcome.ends_with(&format!("over the limit of {limit}\n[exit 2]\n")), "{outcome}");
    }
}
