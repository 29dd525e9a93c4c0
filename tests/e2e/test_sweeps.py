"""The deployed reconcile function against moto."""

from emulators import REGION, client, eventually


def test_the_schedule_sweeps_by_itself_and_the_table_learns_what_no_event_said(stack, moto, ec2):
    tags = [{"ResourceType": "instance", "Tags": [{"Key": "eks:cluster-name", "Value": "swept"}]}]
    launched = ec2.run_instances(ImageId="ami-12345678", MinCount=3, MaxCount=3, TagSpecifications=tags)
    alone = [instance["InstanceId"] for instance in launched["Instances"]]
    groups = client("autoscaling", moto)
    groups.create_launch_configuration(LaunchConfigurationName="node", ImageId="ami-12345678", InstanceType="m5.large")
    groups.create_auto_scaling_group(
        AutoScalingGroupName="workers", LaunchConfigurationName="node", MinSize=0, MaxSize=2, DesiredCapacity=2,
        AvailabilityZones=[f"{REGION}a"],
    )  # fmt: skip
    (group,) = groups.describe_auto_scaling_groups()["AutoScalingGroups"]
    members = [instance["InstanceId"] for instance in group["Instances"]]

    eventually(lambda: stack.assert_reasons(dict.fromkeys(alone + members, "present")), seconds=200)
    assert {answer["id"] for answer in stack.json("/v1/instances?cluster=swept")["answers"]} == set(alone)

    ec2.terminate_instances(InstanceIds=[alone[0]])
    ec2.stop_instances(InstanceIds=[alone[1]])
    groups.terminate_instance_in_auto_scaling_group(InstanceId=members[0], ShouldDecrementDesiredCapacity=True)
    eventually(stack.sweep)

    stack.assert_reasons(
        dict.fromkeys(alone + members, "present") | dict.fromkeys([alone[0], members[0]], "terminated")
    )
    assert stack.json(f"/v1/instances/{alone[1]}")["state"] == "stopped"
    assert stack.json(f"/v1/instances/{members[0]}")["group"] == "workers"
    assert stack.json("/v1/status")["stale"] is False
