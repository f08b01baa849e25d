Signature: 8a477f597d28d172789f06886806bc55
# clstash can rebuild this.
