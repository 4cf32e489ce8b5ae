@echo off
rem The simstudy command of this checkout, set up on first use.
setlocal
if not defined PYTHON (where /q py && set "PYTHON=py" || set "PYTHON=python")
"%PYTHON%" "%~dp0environment.py" simstudy %*
