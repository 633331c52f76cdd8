"""An SGLang plugin that says in the log when a scheduler has released its host memory."""

MARKER = "The host's memory is released"


def register():
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    def release(original, scheduler):
        original(scheduler)
        print(MARKER, flush=True)

    HookRegistry.register("sglang.srt.managers.scheduler.Scheduler.release_host_resources", release, HookType.AROUND)
