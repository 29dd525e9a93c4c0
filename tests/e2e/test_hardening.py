"""The key, the boundary, the access logs and the order of creation. The emulator enforces none of these."""

import json
from fnmatch import fnmatchcase

import pytest
from conftest import PARAMETERS
from emulators import ACCOUNT, REPO, client
from stack import Stack

BOUNDARY = f"arn:aws:iam::{ACCOUNT}:policy/boundary"


@pytest.fixture(scope="module")
def key(ministack):
    stacks = client("cloudformation", ministack)
    stacks.create_stack(StackName="key", TemplateBody=(REPO / "infra/key.yaml").read_text())
    stacks.get_waiter("stack_create_complete").wait(StackName="key", WaiterConfig={"Delay": 1})
    return stacks.describe_stacks(StackName="key")["Stacks"][0]["Outputs"][0]["OutputValue"]


@pytest.fixture(scope="module")
def stack(released, ministack, key):
    everything = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    client("iam", ministack).create_policy(PolicyName="boundary", PolicyDocument=json.dumps(everything))
    released.deploy("hardened", KmsKeyArn=key, PermissionsBoundaryArn=BOUNDARY, **PARAMETERS)
    with Stack("hardened", ministack) as stack:
        yield stack


def queue_attribute(stack, name):
    queues = stack.resources("AWS::SQS::Queue")
    replies = (
        stack.client("sqs").get_queue_attributes(QueueUrl=queues[queue], AttributeNames=["All"])
        for queue in ["Queue", "DeadLetterQueue"]
    )
    return [reply["Attributes"][name] for reply in replies]


def test_the_key_is_on_the_table_the_queues_and_the_logs_and_each_role_may_use_it(stack, key):
    # The emulator drops a new table's key.
    encryption = {"SSEEnabled": True, "SSEType": "KMS", "KMSMasterKeyId": {"Ref": "KmsKeyArn"}}
    table = stack.template()["Resources"]["Table"]["Properties"]
    assert table["SSESpecification"]["Fn::If"][:2] == ["HasKey", encryption]
    assert queue_attribute(stack, "KmsMasterKeyId") == [key] * 2
    groups = stack.resources("AWS::Logs::LogGroup").values()
    described = (stack.client("logs").describe_log_groups(logGroupNamePrefix=name)["logGroups"] for name in groups)
    assert [group["kmsKeyId"] for (group,) in described] == [key] * 4

    for name in ["ingest", "reconcile", "query"]:
        policy = stack.client("iam").get_role_policy(RoleName=stack.resource(f"{name.title()}Role"), PolicyName=name)
        granted = [found["Action"] for found in policy["PolicyDocument"]["Statement"] if found["Resource"] == key]
        assert granted == [["kms:Decrypt"]], name
    stack.assert_an_event_becomes_an_answer()


def test_every_role_has_the_boundary(stack):
    """The emulator drops a role's boundary, so this reads the template, where SAM's own roles would show too."""
    template = stack.template()
    roles = [found["Properties"] for found in template["Resources"].values() if found["Type"] == "AWS::IAM::Role"]
    given = {"Ref": "PermissionsBoundaryArn"}
    assert [role["PermissionsBoundary"]["Fn::If"][:2] for role in roles] == [["HasBoundary", given]] * 5
    assert template["Conditions"]["HasBoundary"] == {"Fn::Not": [{"Fn::Equals": [given, ""]}]}


def test_ingest_has_the_concurrency_asked_for(stack, released, ministack):
    def concurrency(stack):
        mapping = stack.client("lambda").get_event_source_mapping(UUID=stack.resource("IngestFunctionQueue"))
        return int(mapping["ScalingConfig"]["MaximumConcurrency"])

    # In a stack of its own, since the emulator delivers no messages to one that has any value but the default.
    released.deploy("wide", IngestConcurrency=8, **PARAMETERS)
    with Stack("wide", ministack) as wide:
        assert (concurrency(stack), concurrency(wide)) == (4, 8)


def test_both_apis_log_the_caller(stack):
    resources = stack.template()["Resources"]
    for stage, field in [("ApiStage", "AccessLogSettings"), ("PrivateApiliveStage", "AccessLogSetting")]:
        logging = resources[stage]["Properties"][field]
        assert logging["DestinationArn"] == {"Fn::GetAtt": ["AccessLogs", "Arn"]}
        # API Gateway refuses a format of several lines.
        assert "\n" not in logging["Format"]
        assert json.loads(logging["Format"])["caller"] == "$context.identity.userArn"


def test_the_queues_admit_this_stacks_rules_alone_and_before_they_exist(stack):
    rules = stack.event_rules()
    assert len(rules) == 4
    for policy in queue_attribute(stack, "Policy"):
        (statement,) = json.loads(policy)["Statement"]
        admitted = statement["Condition"]["ArnLike"]["aws:SourceArn"]
        assert all(fnmatchcase(rule["Arn"], admitted) for rule in rules)
        prefix = rules[0]["Arn"].partition("/")[0]
        assert not fnmatchcase(f"{prefix}/rollcall-01234567-89ab-cdef-0123-456789abcdef-ec2", admitted)

    resources = stack.template()["Resources"].values()
    waits = [set(found["DependsOn"]) for found in resources if "EventPattern" in found["Properties"]]
    assert waits == [{"QueuePolicy", "DeadLetterQueuePolicy"}] * 4


def test_a_failed_first_deploy_leaves_no_table(released, ministack, dist, tmp_path):
    never_signalled = {
        "Type": "AWS::CloudFormation::WaitCondition",
        "DependsOn": "Table",
        "CreationPolicy": {"ResourceSignal": {"Timeout": "PT1S"}},
    }
    broken = f"  Broken: {json.dumps(never_signalled)}\n"
    template = (dist / "template.yaml").read_text().replace("CodeUri: ", f"CodeUri: {dist}/")
    (tmp_path / "template.yaml").write_text(template.replace("\nResources:\n", f"\nResources:\n{broken}"))
    with pytest.raises(AssertionError):
        released.deploy("doomed", tmp_path / "template.yaml", **PARAMETERS)

    events = client("cloudformation", ministack).describe_stack_events(StackName="doomed")["StackEvents"]
    assert ("Table", "CREATE_COMPLETE") in {(event["LogicalResourceId"], event["ResourceStatus"]) for event in events}
    assert not [name for name in client("dynamodb", ministack).list_tables()["TableNames"] if "doomed" in name]
