"""Register the automations beside this file, or update them, with a block to notify through."""

import argparse
from pathlib import Path

import afterrun.tasks  # noqa: F401  (turns telemetry off before Prefect is imported)

# isort: split
import yaml
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.events.actions import CallWebhook, DoNothing, SendNotification
from prefect.events.schemas.automations import AutomationCore
from prefect.exceptions import ObjectNotFound


def register(client: SyncPrefectClient, automation: AutomationCore, block: str) -> None:
    kind, _, name = block.partition("/")
    block_id = client.read_block_document_by_name(name, kind, include_secrets=False).id
    # Names and messages come from users' files, and Slack and mail would act on `<...>` in them.
    defused = 'replace("<", "(") | replace(">", ")")'
    message = f"{{% filter {defused} %}}{automation.description}{{% endfilter %}}"
    notify = (
        CallWebhook(block_document_id=block_id, payload=message)
        if kind == "webhook"
        else SendNotification(block_document_id=block_id, subject=automation.name, body=message)
    )
    automation.actions = [
        *(it for it in automation.actions if not isinstance(it, DoNothing)),
        notify,
    ]
    if earlier := client.read_automations_by_name(automation.name):
        client.update_automation(earlier[0].id, automation)
    else:
        client.create_automation(automation)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("block", help="type/name of a saved block, such as slack-webhook/on-call")
    block = parser.parse_args().block
    declared = yaml.safe_load(Path(__file__).with_name("automations.yaml").read_text())
    with get_client(sync_client=True) as client:
        for automation in map(AutomationCore.model_validate, declared["automations"]):
            try:
                register(client, automation, block)
            except ObjectNotFound:
                parser.error(f"there is no block {block}; `prefect block ls` lists them")
            print(f"{automation.name} -> {block}")


if __name__ == "__main__":
    main()
