"""Pausing the deployed stack, and what it tells people."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from aged_moto import OLD_IMAGE
from conftest import PARAMETERS
from emulators import client, eventually
from stack import Stack
from test_repair import launch

ROUTE = "/v1/clusters/steered/repairs"


class Inbox:
    def __init__(self, ministack, name):
        self.sqs, self.received = client("sqs", ministack), []
        self.url = self.sqs.create_queue(QueueName=name)["QueueUrl"]
        self.arn = self.sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=["All"])["Attributes"]["QueueArn"]
        anyone = {"Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage", "Resource": self.arn}
        self.sqs.set_queue_attributes(QueueUrl=self.url, Attributes={"Policy": json.dumps({"Statement": [anyone]})})

    def await_text(self, words):
        """All that has come with these words, once something has."""

        def receive():
            for message in self.sqs.receive_message(QueueUrl=self.url, MaxNumberOfMessages=10).get("Messages", []):
                self.received.append(json.loads(message["Body"]))
                self.sqs.delete_message(QueueUrl=self.url, ReceiptHandle=message["ReceiptHandle"])
            found = [it for it in self.received if words in json.dumps(it)]
            assert found, self.received
            return found

        return eventually(receive, seconds=200)


@pytest.fixture(scope="module")
def stack(released, ministack):
    sns, events = client("sns", ministack), client("events", ministack)
    topic, subscriber, bus = (
        sns.create_topic(Name="alarms")["TopicArn"],
        Inbox(ministack, "pager"),
        Inbox(ministack, "bus"),
    )
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=subscriber.arn)
    events.put_rule(Name="told", EventPattern=json.dumps({"source": ["rollcall"], "detail": {"cluster": ["steered"]}}))
    events.put_targets(Rule="told", Targets=[{"Id": "bus", "Arn": bus.arn}])
    released.deploy("steered", RepairClusters="steered", AlarmTopicArn=topic, CreateDashboard="true", **PARAMETERS)
    with Stack("steered", ministack) as stack:
        stack.subscriber, stack.bus = subscriber, bus
        eventually(stack.sweep)
        yield stack


def race(stack, instance):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda _: stack.json(ROUTE, {"id": instance, "why": "its kubelet is silent"}), range(4)))


def test_a_pause_holds_and_ends_by_itself_and_the_repair_is_then_published_once(stack, ec2):
    instance = launch(ec2, "steered", OLD_IMAGE)
    paused = stack.rollcall("pause", "--stack", stack.name, "--cluster=steered", "--for=1h", "--reason=drill")
    assert paused.returncode == 0, paused.stderr
    assert [reply["refused"] for reply in race(stack, instance)] == ["paused"] * 4
    assert ": drill; 0 of 3 used" in stack.rollcall("status", "--stack", stack.name).stdout

    def assert_rehearses_well():
        assert stack.json("/v1/clusters/steered/rehearsals", {"repairs": [{"id": instance}]})["refused"] == [None]

    assert stack.json("/v1/clusters/steered/pause", {"seconds": 3})["pause"]
    eventually(assert_rehearses_well)
    assert all(reply["terminated"] for reply in race(stack, instance))
    assert stack.json(f"/v1/instances/{instance}/console")["console"]["text"]

    now = stack.json("/v1/status")["swept_at"]
    ended = {"node": "worker", "instance": instance, "stage": "recovered", "needs_attention": False, "pods_omitted": 0}
    ended |= dict.fromkeys(["began_at", "as_of", "ended_at"], now) | {"steps": [], "pods": [], "volumes": []}
    assert stack.json("/v1/clusters/steered/recoveries", {"recoveries": [ended]})["recorded"] == 1
    assert [it["node"] for it in stack.json("/v1/recoveries?cluster=steered")["recoveries"]] == ["worker"]

    # This waits for its minute, by when any second word of the repair would have come.
    stack.subscriber.await_text("has recovered")
    sentence = f"Rollcall terminated instance {instance} of cluster steered, because its kubelet is silent."
    assert [it["Message"] for it in stack.subscriber.await_text("Rollcall terminated")] == [sentence]
    stack.bus.await_text("Recovery Ended")
    assert [it["detail"]["message"] for it in stack.bus.await_text("Instance Repaired")] == [sentence]


def test_the_dashboard_is_made_only_on_request(stack):
    assert list(stack.resources("AWS::CloudWatch::Dashboard")) == ["Dashboard"]
    assert stack.template()["Parameters"]["CreateDashboard"]["Default"] == "false"
