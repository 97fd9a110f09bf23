"""Output for people and programs: terminal, Markdown, HTML, JUnit and JSON.

Nothing here decides a verdict. Each module formats results that were worked out elsewhere.
"""
