"""Published types of Responses events, by the name of the event."""

import typing

import openresponses_types.types as open_responses


def by_type(models):
    def name(model):
        annotation = model.model_fields["type"].annotation
        return next(iter(typing.get_args(annotation) or annotation))

    return {name(model): model for model in models}


OPEN_EVENTS = by_type(model for name, model in vars(open_responses).items() if name.endswith("StreamingEvent"))
