from parsers.conversation import Call, Conversation, Image, ToolResult, User
from runtime.limits import MAX_IMAGES
from runtime.prompting.image_notes import TEXT_ONLY_NOTE, TOO_MANY_NOTE, with_image_notes

CALL = Call("a", "look", "{}")


def test_a_text_model_gets_notes_except_in_the_latest_question():
    messages = [User([Image("old")]), User([Image("new")]), ToolResult(CALL, ["Above", Image("seen"), "below"])]
    assert with_image_notes(Conversation(messages), takes_images=False).messages == [
        User([TEXT_ONLY_NOTE]),
        User([Image("new")]),
        ToolResult(CALL, [f"Above\n{TEXT_ONLY_NOTE}\nbelow"]),
    ]


def test_a_vision_model_loses_only_the_oldest_images_past_the_limit():
    images = [Image(str(number)) for number in range(MAX_IMAGES + 1)]
    noted = with_image_notes(Conversation([User(["Look."]), ToolResult(CALL, images)]), takes_images=True)
    assert noted.messages[1].content == [TOO_MANY_NOTE, *images[1:]]
