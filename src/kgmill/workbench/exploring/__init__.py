"""The pages and routes that only read: entities, questions to the models, releases, figures and networks."""
