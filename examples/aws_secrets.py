#!/usr/bin/env python3
"""Prints every secret under a path in AWS Secrets Manager as JSON, for `ext_pillar`.

    aws_secrets.py fleet/web1/

The secret `fleet/web1/db/password` becomes the pillar `db:password`. One that holds a JSON object
becomes a map. It needs boto3, and the rights ListSecrets and GetSecretValue.
"""

import json
import sys
from typing import Any

import boto3


def value_of(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, dict) else text


def main(path: str) -> None:
    client = boto3.client("secretsmanager")
    pillar: dict[str, Any] = {}
    pages = client.get_paginator("list_secrets").paginate(
        Filters=[{"Key": "name", "Values": [path]}]
    )
    for secret in (secret for page in pages for secret in page["SecretList"]):
        # The filter matches more than the prefix.
        if secret["Name"].startswith(path):
            *folders, key = secret["Name"].removeprefix(path).strip("/").split("/")
            place = pillar
            for folder in folders:
                place = place.setdefault(folder, {})
            place[key] = value_of(client.get_secret_value(SecretId=secret["ARN"])["SecretString"])
    json.dump(pillar, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
