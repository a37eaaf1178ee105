name: head   # the head of an event task, with no network under it
