AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Rollcall, one shared answer to "does this node still have an instance?"

Parameters:
  ReconcileInterval:
    Type: String
    Default: 1m
    Description: How often to sweep the instances.
    AllowedPattern: '^(([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){0,4}([1-9][0-9]{0,5}(\.[0-9]{1,3})?[mhd]|([6-9][0-9]|[1-9][0-9]{2,5})s)([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){0,4})$'
    ConstraintDescription: must be at least 1m, written like 90s, 10m or 1h30m
  SubnetRefreshInterval:
    Type: String
    Default: 1m
    Description: How often to refresh the subnet cache, or off.
    AllowedPattern: '^(off|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){0,4}([1-9][0-9]{0,5}(\.[0-9]{1,3})?[mhd]|([6-9][0-9]|[1-9][0-9]{2,5})s)([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){0,4})$'
    ConstraintDescription: must be at least 1m, written like 90s, 10m or 1h30m, or off
  SecurityGroupRefreshInterval:
    Type: String
    Default: 1m
    Description: How often to refresh the security-group cache, or off.
    AllowedPattern: '^(off|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){0,4}([1-9][0-9]{0,5}(\.[0-9]{1,3})?[mhd]|([6-9][0-9]|[1-9][0-9]{2,5})s)([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){0,4})$'
    ConstraintDescription: must be at least 1m, written like 90s, 10m or 1h30m, or off
  ReadLag:
    Type: String
    Default: 1m
    Description: How stale a Describe reply may be.
    AllowedPattern: '^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$'
    ConstraintDescription: must be a duration such as 0s, 90s or 1h30m
  AbsenceGrace:
    Type: String
    Default: 5m
    Description: How long an instance must be missing before it is not_found.
    AllowedPattern: '^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$'
    ConstraintDescription: must be a duration such as 0s, 90s or 1h30m
  LeavingGrace:
    Type: String
    Default: 15m
    Description: How long a mark or a terminate event outranks a listing.
    AllowedPattern: '^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$'
    ConstraintDescription: must be a duration such as 0s, 90s or 1h30m
  TombstoneTtl:
    Type: String
    Default: 7d
    Description: How long a gone instance is remembered.
    AllowedPattern: '^(([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){0,4}([1-9][0-9]{0,5}(\.[0-9]{1,3})?[hd]|([6-9][0-9]|[1-9][0-9]{2,5})m|(3[6-9][0-9]{2}|[4-9][0-9]{3}|[1-9][0-9]{4,5})s)([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){0,4})$'
    ConstraintDescription: must be at least 1h, written like 90m, 12h or 7d
  ZonalShift:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether to read ARC and hold the records of a shifted zone.
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic to notify of alarms, repairs and recoveries. Optional.
    AllowedPattern: ^(arn:[a-z-]+:sns:.+)?$
  HookTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic of lifecycle hook notifications that may send to the queue. Optional.
    AllowedPattern: ^(arn:[a-z-]+:sns:.+)?$
  ApiRateLimit:
    Type: Number
    Default: 200
    MinValue: 1
    Description: Requests a second, and in a burst, for each route.
  ReconcileTimeout:
    Type: Number
    Default: 180
    MinValue: 30
    MaxValue: 900
    Description: The seconds that one sweep may take.
  ReconcileMemory:
    Type: Number
    Default: 256
    MinValue: 256
    MaxValue: 10240
    Description: The reconcile function's memory, in MB.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
    Description: How long the functions' logs and the access logs are kept.
  IngestConcurrency:
    Type: Number
    # Half the change feed's eight lanes, so that writers seldom collide.
    Default: 4
    MinValue: 2
    MaxValue: 1000
    Description: How many batches of events may be merged at once.
  VpcEndpointIds:
    Type: String
    Default: ""
    Description: The execute-api VPC endpoints that may call the API, with commas between. Makes it private. Optional.
    AllowedPattern: ^(vpce-[0-9a-f]+(,vpce-[0-9a-f]+)*)?$
    ConstraintDescription: must be VPC endpoint IDs with commas and no spaces between, such as vpce-0123abcd,vpce-4567abcd
  KmsKeyArn:
    Type: String
    Default: ""
    Description: A customer managed key for the table, the queues and the logs. Optional.
    AllowedPattern: ^(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/.+)?$
    ConstraintDescription: must be the ARN of a KMS key, not of an alias
  PermissionsBoundaryArn:
    Type: String
    Default: ""
    Description: A managed policy to set as every role's permissions boundary. Optional.
    AllowedPattern: ^(arn:[a-z-]+:iam::([0-9]{12}|aws):policy/.+)?$
    ConstraintDescription: must be the ARN of a managed policy
  RepairClusters:
    Type: String
    Default: ""
    Description: The clusters whose hung instances may be terminated or rebooted, with commas between. Name them all each time. With none, the stack is read-only.
    AllowedPattern: ^([0-9A-Za-z][0-9A-Za-z._-]*(,[0-9A-Za-z][0-9A-Za-z._-]*)*)?$
    ConstraintDescription: must be cluster names with commas and no spaces between
  RepairsPerHour:
    Type: String
    Default: "3"
    Description: How many instances each of those clusters may have terminated in an hour.
    AllowedPattern: ^([1-9][0-9]{0,2}|1000)$
    ConstraintDescription: must be a whole number from 1 to 1000
  AgentNamespace:
    Type: String
    Default: rollcall
    Description: The namespace of the agent that may take AgentRoleArn, in any EKS cluster of this account and region.
    AllowedPattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
    ConstraintDescription: must be the name of a Kubernetes namespace
  AgentServiceAccount:
    Type: String
    Default: rollcall-agent
    Description: That agent's service account.
    AllowedPattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
    ConstraintDescription: must be the name of a Kubernetes service account
  CreateDashboard:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether to make a CloudWatch dashboard, which costs $3 a month.

Conditions:
  HasDashboard: !Equals [!Ref CreateDashboard, "true"]
  HasRepair: !Not [!Equals [!Ref RepairClusters, ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  HasHookTopic: !Not [!Equals [!Ref HookTopicArn, ""]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  HasDefaultConcurrency: !Equals [!Ref IngestConcurrency, 4]
  IsPublic: !Equals [!Ref VpcEndpointIds, ""]
  IsPrivate: !Not [!Condition IsPublic]
  HasPublicRepair: !And [!Condition HasRepair, !Condition IsPublic]

Globals:
  Function:
    CodeUri: .
    Handler: bootstrap
    Runtime: provided.al2023
    Architectures: [x86_64]
    LoggingConfig: {LogFormat: JSON, ApplicationLogLevel: INFO, SystemLogLevel: WARN}
    Environment:
      Variables:
        TABLE_NAME: !Ref Table
        STACK_NAME: !Ref AWS::StackName
        ACCOUNT_ID: !Ref AWS::AccountId
        RECONCILE_INTERVAL: !Ref ReconcileInterval
        SUBNET_REFRESH_INTERVAL: !Ref SubnetRefreshInterval
        SECURITY_GROUP_REFRESH_INTERVAL: !Ref SecurityGroupRefreshInterval
        READ_LAG: !Ref ReadLag
        ABSENCE_GRACE: !Ref AbsenceGrace
        LEAVING_GRACE: !Ref LeavingGrace
        TOMBSTONE_TTL: !Ref TombstoneTtl
        ZONAL_SHIFT: !Ref ZonalShift
        REPAIR_CLUSTERS: !Ref RepairClusters
        REPAIRS_PER_HOUR: !Ref RepairsPerHour
        ALARM_TOPIC_ARN: !Ref AlarmTopicArn

Resources:
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: standing, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      LocalSecondaryIndexes:
        - IndexName: standing
          KeySchema:
            - {AttributeName: pk, KeyType: HASH}
            - {AttributeName: standing, KeyType: RANGE}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [format, body]}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, !Ref AWS::NoValue]

  # Events in

  # EventBridge does not retry a refused delivery, so the queues' policies must exist before the rules.
  # The policies therefore need the rules' names beforehand. Those hold the stack's ID, as its name may be too long.
  Ec2Rule:
    Type: AWS::Events::Rule
    DependsOn: [QueuePolicy, DeadLetterQueuePolicy]
    Properties:
      Name: !Sub ["rollcall-${Id}-ec2", {Id: !Select [2, !Split [/, !Ref AWS::StackId]]}]
      EventPattern:
        source: [aws.ec2]
        detail-type:
          - EC2 Instance State-change Notification
          - EC2 Spot Instance Interruption Warning
          - EC2 Instance Rebalance Recommendation
          - EC2 Capacity Reservation Instance Interruption Warning
          - EC2 Interruptible Capacity Reservation Instance Interruption Warning
      Targets:
        - {Id: queue, Arn: !GetAtt Queue.Arn, DeadLetterConfig: {Arn: !GetAtt DeadLetterQueue.Arn}}

  AutoScalingRule:
    Type: AWS::Events::Rule
    DependsOn: [QueuePolicy, DeadLetterQueuePolicy]
    Properties:
      Name: !Sub ["rollcall-${Id}-auto-scaling", {Id: !Select [2, !Split [/, !Ref AWS::StackId]]}]
      EventPattern:
        source: [aws.autoscaling]
        detail-type:
          - EC2 Instance-launch Lifecycle Action
          - EC2 Instance-terminate Lifecycle Action
          - EC2 Instance Launch Successful
          - EC2 Instance Launch Unsuccessful
          - EC2 Instance Terminate Successful
          - EC2 Instance Terminate Unsuccessful
          - EC2 Instance Detach Successful
          - EC2 Instance Detach Unsuccessful
      Targets:
        - {Id: queue, Arn: !GetAtt Queue.Arn, DeadLetterConfig: {Arn: !GetAtt DeadLetterQueue.Arn}}

  HealthRule:
    Type: AWS::Events::Rule
    DependsOn: [QueuePolicy, DeadLetterQueuePolicy]
    Properties:
      Name: !Sub ["rollcall-${Id}-health", {Id: !Select [2, !Split [/, !Ref AWS::StackId]]}]
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail:
          service: [EC2]
          eventTypeCategory: [scheduledChange]
      Targets:
        - {Id: queue, Arn: !GetAtt Queue.Arn, DeadLetterConfig: {Arn: !GetAtt DeadLetterQueue.Arn}}

  CloudTrailRule:
    Type: AWS::Events::Rule
    DependsOn: [QueuePolicy, DeadLetterQueuePolicy]
    Properties:
      Name: !Sub ["rollcall-${Id}-cloudtrail", {Id: !Select [2, !Split [/, !Ref AWS::StackId]]}]
      EventPattern:
        source: [aws.ec2, aws.autoscaling]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          eventName: [TerminateInstances, TerminateInstanceInAutoScalingGroup]
          errorCode: [{exists: false}]
      Targets:
        - {Id: queue, Arn: !GetAtt Queue.Arn, DeadLetterConfig: {Arn: !GetAtt DeadLetterQueue.Arn}}

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      # Six times the ingest function's timeout, as Lambda advises.
      VisibilityTimeout: 180
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 5}

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      MessageRetentionPeriod: 1209600

  # Whoever can send to the queue can declare an instance terminated, so only this stack's rules and the topic may.
  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnLike:
                aws:SourceArn: !Sub
                  - arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/rollcall-${Id}-*
                  - {Id: !Select [2, !Split [/, !Ref AWS::StackId]]}
          - !If
            - HasHookTopic
            - Effect: Allow
              Principal: {Service: sns.amazonaws.com}
              Action: sqs:SendMessage
              Resource: !GetAtt Queue.Arn
              Condition:
                ArnEquals: {aws:SourceArn: !Ref HookTopicArn}
            - !Ref AWS::NoValue

  DeadLetterQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadLetterQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetterQueue.Arn
            Condition:
              ArnLike:
                aws:SourceArn: !Sub
                  - arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/rollcall-${Id}-*
                  - {Id: !Select [2, !Split [/, !Ref AWS::StackId]]}

  IngestFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: rollcall-ingest}
    Properties:
      Description: Merges EC2 and Auto Scaling events into the table.
      Role: !GetAtt IngestRole.Arn
      LoggingConfig: {LogGroup: !Ref IngestLogs}
      MemorySize: 256
      Timeout: 30
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt Queue.Arn
            # A larger batch needs a batching window, which can hold back a lone event for 20 seconds.
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            # AWS needs only the reference. ministack leaves that a string, and then delivers no messages.
            ScalingConfig: {MaximumConcurrency: !If [HasDefaultConcurrency, 4, !Ref IngestConcurrency]}

  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # PutItem also governs the puts within a transaction.
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:PutItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt IngestLogs.Arn
              - !If
                - HasKey
                - Effect: Allow
                  Action: [kms:Decrypt]
                  Resource: !Ref KmsKeyArn
                  Condition:
                    StringEquals:
                      kms:ViaService: [!Sub "dynamodb.${AWS::Region}.amazonaws.com", !Sub "sqs.${AWS::Region}.amazonaws.com"]
                - !Ref AWS::NoValue

  IngestLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # Sweeps

  ReconcileFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: rollcall-reconcile}
    Properties:
      Description: Sweeps the fleet and refreshes the network caches.
      Role: !GetAtt ReconcileRole.Arn
      LoggingConfig: {LogGroup: !Ref ReconcileLogs}
      MemorySize: !Ref ReconcileMemory
      Timeout: !Ref ReconcileTimeout
      # The next tick is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        Tick:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            Input: '{"tick": true}'

  ReconcileRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: reconcile
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource: !Sub "${Table.Arn}/index/standing"
              # These actions cannot be confined to resources.
              - Effect: Allow
                Action:
                  - ec2:DescribeInstances
                  - ec2:DescribeInstanceStatus
                  - ec2:DescribeSubnets
                  - ec2:DescribeSecurityGroups
                  - autoscaling:DescribeAutoScalingGroups
                  - autoscaling:DescribeWarmPool
                  - arc-zonal-shift:ListZonalShifts
                  - arc-zonal-shift:ListAutoshifts
                Resource: "*"
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ReconcileLogs.Arn
              - !If [HasAlarmTopic, {Effect: Allow, Action: [sns:Publish], Resource: !Ref AlarmTopicArn}, !Ref AWS::NoValue]
              - !If
                - HasKey
                - Effect: Allow
                  Action: [kms:Decrypt]
                  Resource: !Ref KmsKeyArn
                  Condition:
                    StringEquals:
                      kms:ViaService: !Sub dynamodb.${AWS::Region}.amazonaws.com
                - !Ref AWS::NoValue

  ReconcileLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # Answers out

  QueryFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: rollcall-query}
    Properties:
      Description: Serves the HTTP API.
      Role: !GetAtt QueryRole.Arn
      LoggingConfig: {LogGroup: !Ref QueryLogs}
      MemorySize: 512
      Timeout: 28

  QueryRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: query
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource: !Sub "${Table.Arn}/index/standing"
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt QueryLogs.Arn
              - Effect: Allow
                Action: [events:PutEvents]
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
                Condition:
                  StringEqualsIfExists: {events:source: rollcall}
              - !If [HasAlarmTopic, {Effect: Allow, Action: [sns:Publish], Resource: !Ref AlarmTopicArn}, !Ref AWS::NoValue]
              - !If
                - HasKey
                - Effect: Allow
                  Action: [kms:Decrypt]
                  Resource: !Ref KmsKeyArn
                  Condition:
                    StringEquals:
                      kms:ViaService: !Sub dynamodb.${AWS::Region}.amazonaws.com
                - !Ref AWS::NoValue

  QueryLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # CloudWatch Logs uses the key with the rights of whoever writes.
  LogsKeyPolicy:
    Type: AWS::IAM::Policy
    Condition: HasKey
    Properties:
      PolicyName: logs-key
      Roles: [!Ref IngestRole, !Ref ReconcileRole, !Ref QueryRole, !If [HasRepair, !Ref RepairRole, !Ref AWS::NoValue]]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [kms:Encrypt, kms:Decrypt, kms:ReEncrypt*, kms:GenerateDataKey*, kms:DescribeKey]
            Resource: !Ref KmsKeyArn
            Condition:
              StringEquals:
                kms:ViaService: !Sub logs.${AWS::Region}.amazonaws.com

  AccessLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      # Under this prefix, delivery adds nothing to the account's size-limited policy for logs.
      LogGroupName: !Sub ["/aws/vendedlogs/${AWS::StackName}/access-${Id}", {Id: !Select [2, !Split [/, !Ref AWS::StackId]]}]
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # Repair, which exists only for RepairClusters

  RepairFunction:
    Type: AWS::Serverless::Function
    Condition: HasRepair
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: rollcall-repair}
    Properties:
      Description: Terminates or reboots hung instances, when their cluster asks and the guards allow.
      Role: !GetAtt RepairRole.Arn
      LoggingConfig: {LogGroup: !Ref RepairLogs}
      MemorySize: 256
      Timeout: 28

  RepairRole:
    Type: AWS::IAM::Role
    Condition: HasRepair
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: repair
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:PutItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action:
                  - ec2:DescribeInstances
                  - autoscaling:DescribeAutoScalingGroups
                  - arc-zonal-shift:ListZonalShifts
                  - arc-zonal-shift:ListAutoshifts
                Resource: "*"
              # A template cannot put a parameter in a condition's key, so kubernetes.io/cluster/NAME cannot serve.
              - Effect: Allow
                Action: [ec2:TerminateInstances, ec2:RebootInstances, ec2:GetConsoleOutput]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals: {"aws:ResourceTag/aws:eks:cluster-name": !Split [",", !Ref RepairClusters]}
              - Effect: Allow
                Action: [ec2:TerminateInstances, ec2:RebootInstances, ec2:GetConsoleOutput]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals: {"aws:ResourceTag/eks:eks-cluster-name": !Split [",", !Ref RepairClusters]}
              - Effect: Allow
                Action: [ec2:TerminateInstances, ec2:RebootInstances, ec2:GetConsoleOutput]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals: {"aws:ResourceTag/eks:cluster-name": !Split [",", !Ref RepairClusters]}
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt RepairLogs.Arn
              - Effect: Allow
                Action: [events:PutEvents]
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
                Condition:
                  StringEqualsIfExists: {events:source: rollcall}
              - !If [HasAlarmTopic, {Effect: Allow, Action: [sns:Publish], Resource: !Ref AlarmTopicArn}, !Ref AWS::NoValue]
              - !If
                - HasKey
                - Effect: Allow
                  Action: [kms:Decrypt]
                  Resource: !Ref KmsKeyArn
                  Condition:
                    StringEquals:
                      kms:ViaService: !Sub dynamodb.${AWS::Region}.amazonaws.com
                - !Ref AWS::NoValue

  RepairLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasRepair
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  RepairPermission:
    Type: AWS::Lambda::Permission
    Condition: HasRepair
    Properties:
      FunctionName: !Ref RepairFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub
        - arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Id}/*
        - Id: !If [IsPublic, !Ref Api, !Ref PrivateApi]

  RepairIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: HasPublicRepair
    Properties:
      ApiId: !Ref Api
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt RepairFunction.Arn
      PayloadFormatVersion: "2.0"

  # The public API

  Api:
    Type: AWS::ApiGatewayV2::Api
    Condition: IsPublic
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP

  ApiStage:
    Type: AWS::ApiGatewayV2::Stage
    Condition: IsPublic
    DependsOn: [RepairsRoute, RehearsalsRoute]
    Properties:
      ApiId: !Ref Api
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings: {ThrottlingRateLimit: !Ref ApiRateLimit, ThrottlingBurstLimit: !Ref ApiRateLimit}
      # Each request for a repair calls EC2, whose rate limit the whole account shares.
      RouteSettings:
        POST /v1/clusters/{cluster}/repairs: {ThrottlingRateLimit: 2, ThrottlingBurstLimit: 20}
        POST /v1/clusters/{cluster}/rehearsals: {ThrottlingRateLimit: 2, ThrottlingBurstLimit: 30}
      AccessLogSettings:
        DestinationArn: !GetAtt AccessLogs.Arn
        Format: >-
          {"time": "$context.requestTime", "request": "$context.requestId", "caller": "$context.identity.userArn",
          "address": "$context.identity.sourceIp", "method": "$context.httpMethod", "path": "$context.path",
          "status": "$context.status", "ms": "$context.responseLatency", "error": "$context.error.message"}

  ApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt QueryFunction.Arn
      PayloadFormatVersion: "2.0"

  ApiPermission:
    Type: AWS::Lambda::Permission
    Condition: IsPublic
    Properties:
      FunctionName: !Ref QueryFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*

  # Greedy, for the slashes in provider IDs, and for /history and /console.
  InstanceRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: GET /v1/instances/{id+}
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  HasInstanceRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: POST /v1/has-instance
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  MarksRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: POST /v1/marks
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  ClusterMarksRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: POST /v1/clusters/{cluster}/marks
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  NotesRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: POST /v1/clusters/{cluster}/notes
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  # Without repair, the query function answers that it is not enabled.
  RepairsRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: POST /v1/clusters/{cluster}/repairs
      AuthorizationType: AWS_IAM
      Target: !Sub ["integrations/${Id}", {Id: !If [HasPublicRepair, !Ref RepairIntegration, !Ref ApiIntegration]}]

  RehearsalsRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: POST /v1/clusters/{cluster}/rehearsals
      AuthorizationType: AWS_IAM
      Target: !Sub ["integrations/${Id}", {Id: !If [HasPublicRepair, !Ref RepairIntegration, !Ref ApiIntegration]}]

  PauseRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: POST /v1/clusters/{cluster}/pause
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  RecordRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: POST /v1/clusters/{cluster}/recoveries
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  RecoveriesRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: GET /v1/recoveries
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  ListRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: GET /v1/instances
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  ChangesRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: GET /v1/changes
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  SubnetsRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: POST /v1/subnets/select
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  SecurityGroupsRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: POST /v1/security-groups/select
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  StatusRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsPublic
    Properties:
      ApiId: !Ref Api
      RouteKey: GET /v1/status
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  # The private API, which takes the public one's place. Only a REST API can be private.

  PrivateApi:
    Type: AWS::Serverless::Api
    Condition: IsPrivate
    Properties:
      Name: !Ref AWS::StackName
      StageName: live
      # Without this, SAM adds a second stage named Stage.
      OpenApiVersion: 3.0.1
      EndpointConfiguration: {Type: PRIVATE, VPCEndpointIds: !Split [",", !Ref VpcEndpointIds]}
      Auth: {DefaultAuthorizer: AWS_IAM}
      # A changed policy takes effect only with a new deployment, and SAM does not notice a changed parameter.
      AlwaysDeploy: true
      MethodSettings:
        - {ResourcePath: /*, HttpMethod: "*", ThrottlingRateLimit: !Ref ApiRateLimit, ThrottlingBurstLimit: !Ref ApiRateLimit}
        - {ResourcePath: "/~1v1~1clusters~1{cluster}~1repairs", HttpMethod: POST, ThrottlingRateLimit: 2, ThrottlingBurstLimit: 20}
        - {ResourcePath: "/~1v1~1clusters~1{cluster}~1rehearsals", HttpMethod: POST, ThrottlingRateLimit: 2, ThrottlingBurstLimit: 30}
      AccessLogSetting:
        DestinationArn: !GetAtt AccessLogs.Arn
        Format: >-
          {"time": "$context.requestTime", "request": "$context.requestId", "caller": "$context.identity.userArn",
          "address": "$context.identity.sourceIp", "method": "$context.httpMethod", "path": "$context.path",
          "status": "$context.status", "ms": "$context.responseLatency", "error": "$context.error.message",
          "vpc_endpoint": "$context.identity.vpceId"}
      DefinitionBody:
        openapi: 3.0.1
        info: {title: !Ref AWS::StackName, version: "1"}
        x-amazon-apigateway-policy:
          Version: "2012-10-17"
          Statement:
            # There is no Allow, which would admit callers whose own policies grant them nothing.
            - Effect: Deny
              Principal: "*"
              Action: execute-api:Invoke
              Resource: execute-api:/*
              Condition:
                StringNotEquals: {aws:SourceVpce: !Split [",", !Ref VpcEndpointIds]}
        paths:
          /v1/instances/{id+}:
            get:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations
          /v1/has-instance:
            post:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations
          /v1/marks:
            post:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations
          /v1/clusters/{cluster}/marks:
            post:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations
          /v1/clusters/{cluster}/notes:
            post:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations
          /v1/clusters/{cluster}/repairs:
            post:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub
                  - arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Function}/invocations
                  - Function: !If [HasRepair, !GetAtt RepairFunction.Arn, !GetAtt QueryFunction.Arn]
          /v1/clusters/{cluster}/rehearsals:
            post:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub
                  - arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Function}/invocations
                  - Function: !If [HasRepair, !GetAtt RepairFunction.Arn, !GetAtt QueryFunction.Arn]
          /v1/clusters/{cluster}/pause:
            post:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations
          /v1/clusters/{cluster}/recoveries:
            post:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations
          /v1/recoveries:
            get:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations
          /v1/instances:
            get:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations
          /v1/changes:
            get:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations
          /v1/subnets/select:
            post:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations
          /v1/security-groups/select:
            post:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations
          /v1/status:
            get:
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${QueryFunction.Arn}/invocations

  PrivateApiPermission:
    Type: AWS::Lambda::Permission
    Condition: IsPrivate
    Properties:
      FunctionName: !Ref QueryFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${PrivateApi}/*

  # Every cluster's agent

  # Pod Identity tags each session with its cluster, its namespace and its service account.
  AgentRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: pods.eks.amazonaws.com}
            Action: [sts:AssumeRole, sts:TagSession]
            Condition:
              StringEquals:
                aws:RequestTag/kubernetes-namespace: !Ref AgentNamespace
                aws:RequestTag/kubernetes-service-account: !Ref AgentServiceAccount
              StringLike:
                aws:RequestTag/eks-cluster-arn: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*
      Policies:
        - PolicyName: agent
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [execute-api:Invoke]
                Resource: !If
                  - IsPublic
                  - - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/GET/v1/status
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/GET/v1/changes
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/GET/v1/instances
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/POST/v1/has-instance
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/POST/v1/clusters/${!aws:PrincipalTag/eks-cluster-name}/marks
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/POST/v1/clusters/${!aws:PrincipalTag/eks-cluster-name}/notes
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/POST/v1/clusters/${!aws:PrincipalTag/eks-cluster-name}/recoveries
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/POST/v1/clusters/${!aws:PrincipalTag/eks-cluster-name}/repairs
                  - - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${PrivateApi}/live/GET/v1/status
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${PrivateApi}/live/GET/v1/changes
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${PrivateApi}/live/GET/v1/instances
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${PrivateApi}/live/POST/v1/has-instance
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${PrivateApi}/live/POST/v1/clusters/${!aws:PrincipalTag/eks-cluster-name}/marks
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${PrivateApi}/live/POST/v1/clusters/${!aws:PrincipalTag/eks-cluster-name}/notes
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${PrivateApi}/live/POST/v1/clusters/${!aws:PrincipalTag/eks-cluster-name}/recoveries
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${PrivateApi}/live/POST/v1/clusters/${!aws:PrincipalTag/eks-cluster-name}/repairs

  # Watching it

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Events failed for good. Read the ingest logs, then redrive the dead-letter queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  QueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Events are waiting, so answers are late. Check the ingest function and the table.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt Queue.QueueName}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 120
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  NoCompleteSweepAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No sweep has completed in five intervals. `rollcall status` says why.
      Namespace: Rollcall
      MetricName: Stale
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Minimum
      Period: 60
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  HeldRecordsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Missing instances are held by the breaker or by unreadable shifts. See `rollcall status`.
      Namespace: Rollcall
      MetricName: OverdueRecords
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  UnreadableItemsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The table holds items that this release cannot read, so their answers are unknown. See `rollcall status`.
      Namespace: Rollcall
      MetricName: UnreadableItems
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  QueryErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Queries cannot reach the table. Read the query logs.
      Namespace: Rollcall
      MetricName: QueryErrors
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  ApiErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The API is answering 5xx. The query function may be throttled, or failing to start.
      Namespace: AWS/ApiGateway
      MetricName: !If [IsPublic, 5xx, 5XXError]
      Dimensions: !If [IsPublic, [{Name: ApiId, Value: !Ref Api}], [{Name: ApiName, Value: !Ref AWS::StackName}]]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 10
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub
        - |
          {"widgets": [
            {"type": "metric", "properties": {
              "title": "Events by outcome", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
                ["Rollcall", "Events", "Stack", "${AWS::StackName}", "Outcome", "merged"],
                ["...", "duplicate"], ["...", "irrelevant"], ["...", "foreign"], ["...", "malformed"], ["...", "failed"]]}},
            {"type": "metric", "properties": {
              "title": "Event lag, p99 (ms)", "region": "${AWS::Region}", "stat": "p99", "period": 60, "metrics": [
                ["Rollcall", "EventLag", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "properties": {
              "title": "Queues", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
                ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${Queue.QueueName}"],
                ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterQueue.QueueName}"]]}},
            {"type": "metric", "properties": {
              "title": "Age of the last complete sweep (s)", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
                ["Rollcall", "SweepAge", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "properties": {
              "title": "Drift: what events missed", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
                ["Rollcall", "Drift", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "properties": {
              "title": "Held records", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
                ["Rollcall", "HeldRecords", "Stack", "${AWS::StackName}"],
                ["Rollcall", "OverdueRecords", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "properties": {
              "title": "Stale zones and unreadable items", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
                ["Rollcall", "StaleZones", "Stack", "${AWS::StackName}"],
                ["Rollcall", "UnreadableItems", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "properties": {
              "title": "Losses by cause", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
                ["Rollcall", "Losses", "Stack", "${AWS::StackName}", "Cause", "spot_interruption"],
                ["...", "capacity_reservation_interruption"], ["...", "scheduled_change"], ["...", "health_check"],
                ["...", "scale_in"], ["...", "instance_refresh"], ["...", "terminate_call"], ["...", "instance_shutdown"],
                ["...", "other"], ["...", "repair"], ["...", "node_repair"], ["...", "consolidation"], ["...", "drift"], ["...", "expiry"],
                ["...", "unknown"]]}},
            {"type": "metric", "properties": {
              "title": "Repairs", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
                ["Rollcall", "Repairs", "Stack", "${AWS::StackName}", "Outcome", "terminated"], ["...", "rebooted"],
                ["...", "refused"], ["...", "failed"]]}},
            {"type": "metric", "properties": {
              "title": "Errors", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
                ["Rollcall", "QueryErrors", "Stack", "${AWS::StackName}"],
                ["Rollcall", "RefreshFailures", "Stack", "${AWS::StackName}"],
                ["AWS/ApiGateway", "${ServerErrors}", "${ApiDimension}", "${ApiValue}"]]}},
            {"type": "metric", "properties": {
              "title": "Requests", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
                ["AWS/ApiGateway", "Count", "${ApiDimension}", "${ApiValue}"],
                ["AWS/ApiGateway", "${ClientErrors}", "${ApiDimension}", "${ApiValue}"]]}}
          ]}
        - ApiDimension: !If [IsPublic, ApiId, ApiName]
          ApiValue: !If [IsPublic, !Ref Api, !Ref AWS::StackName]
          ClientErrors: !If [IsPublic, 4xx, 4XXError]
          ServerErrors: !If [IsPublic, 5xx, 5XXError]

Outputs:
  Endpoint:
    Description: The API's URL.
    Value: !If
      - IsPublic
      - !GetAtt Api.ApiEndpoint
      - !Sub https://${PrivateApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live
  ApiArn:
    Description: The start of each route's ARN, for controllers' IAM policies.
    Value: !If
      - IsPublic
      - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default
      - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${PrivateApi}/live
  AgentRoleArn:
    Description: The role that `rollcall connect` gives to each cluster's agent.
    Value: !GetAtt AgentRole.Arn
  AgentNamespace:
    Description: The namespace that the chart must be installed in.
    Value: !Ref AgentNamespace
  AgentServiceAccount:
    Description: The service account that may take that role.
    Value: !Ref AgentServiceAccount
  TableName:
    Description: The table, which outlives the stack.
    Value: !Ref Table
  QueueUrl:
    Description: The queue of events.
    Value: !Ref Queue
  QueueArn:
    Description: The queue of events, as a lifecycle hook's target.
    Value: !GetAtt Queue.Arn
  DeadLetterQueueUrl:
    Description: Where events go that fail for good.
    Value: !Ref DeadLetterQueue
  DeadLetterQueueArn:
    Description: The dead-letter queue, as a redrive's source.
    Value: !GetAtt DeadLetterQueue.Arn
  ReconcileFunctionName:
    Description: Invoke it with {} to sweep now.
    Value: !Ref ReconcileFunction
  AccessLogGroup:
    Description: The log group that records each request and its caller.
    Value: !Ref AccessLogs
