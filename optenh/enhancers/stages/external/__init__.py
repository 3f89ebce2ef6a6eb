"""The user's code as a stage.

| module                | holds                                                                 |
|-----------------------|-----------------------------------------------------------------------|
| `adapter.py`          | The stage for code that takes a whole signal, which a `Backend` runs  |
| `function.py`         | The backend for a Python function                                     |
| `command.py`          | The backend for a program                                             |
| `config_file.py`      | A program's configuration file: its values by dotted key, and copies  |
| `config_formats.py`   | Locating and replacing values in JSON, YAML, TOML and INI text        |
| `config_paths.py`     | The files that relative paths in a configuration file refer to        |
| `class_adapter.py`    | The stage for a class that processes blocks, offline and in a stream  |
| `class_instance.py`   | Constructing, reusing and calling instances of that class             |
| `stream_resampler.py` | Sample rate conversion with a fixed latency                           |
"""
