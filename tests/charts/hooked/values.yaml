image: app:1
# The image of each hook, where it isn't the usual one.
hooks: {}
