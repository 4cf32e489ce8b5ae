@echo off
rem Runs the tests, after setting up if need be. Arguments go to pytest.
setlocal
if not defined PYTHON (where /q py && set "PYTHON=py" || set "PYTHON=python")
"%PYTHON%" "%~dp0environment.py" test %*
